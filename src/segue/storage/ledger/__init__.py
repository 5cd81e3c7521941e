"""Where the records of attempts are kept, and how they are added up."""
