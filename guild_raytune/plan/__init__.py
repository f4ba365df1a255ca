"""What a search is to do: its options, goals and space, and the rules that they must meet."""
