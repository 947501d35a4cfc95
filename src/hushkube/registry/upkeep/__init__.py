"""Objects that upstream's server always keeps, and that this one makes only once somebody has asked for their kind."""
