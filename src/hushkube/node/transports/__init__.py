"""How nodes hear of their pods and send their reports."""
