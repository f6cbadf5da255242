"""Device selection, device capabilities, and communication between the processes of a job."""
