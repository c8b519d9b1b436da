"""`--remedies`: tries the changes that fit the cause of each problem that was found."""
