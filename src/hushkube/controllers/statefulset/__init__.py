"""StatefulSets: pods with lasting names and claims, started, updated and stopped in order."""
