"""The program behind each operation. Stored runs name these modules."""
