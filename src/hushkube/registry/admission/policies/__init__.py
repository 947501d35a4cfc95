"""Holding requests to ValidatingAdmissionPolicies."""
