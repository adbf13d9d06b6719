"""Text tables and workbooks: their cells, and the label and time columns of a lab's tables."""
