"""Custom resources: the rules that a CustomResourceDefinition's schema gives to its objects."""
