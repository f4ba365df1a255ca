"""The published report: its pages, its plots and its copies of the trials' files."""
