"""Options, the roles of columns, and scales: from what the user gave to training rows."""
