"""The verbs: admission, the kind's strategy, then the store. The only writer."""
