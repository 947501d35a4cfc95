"""The kinds of `hollow.hushkube.io`, whose objects tell a simulated cluster how to behave."""
