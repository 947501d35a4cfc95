"""Importing another cluster's objects, so that this one becomes its simulated twin."""
