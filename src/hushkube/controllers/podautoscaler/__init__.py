"""The HorizontalPodAutoscaler."""
