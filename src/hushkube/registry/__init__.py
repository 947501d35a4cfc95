"""The verbs: admission, per-kind rules, then the store. The only writer."""
