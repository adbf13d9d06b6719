"""What the two FER-2013 studies share: scores of several classifiers, and their report."""
