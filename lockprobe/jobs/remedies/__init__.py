"""`run --remedies`: tries the changes that fit the cause of each wait and deadlock."""
