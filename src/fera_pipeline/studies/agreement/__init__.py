"""Agreement with a coder: sampling spans, comparing codings, and correcting estimates."""
