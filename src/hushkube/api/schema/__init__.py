"""The two walks over an object of a built-in kind, `conform` and `validate`, and the tables that drive them."""
