"""Times Dripstone beside its peers, and checks that all of them end with the right rows."""
