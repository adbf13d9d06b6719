"""What coders stated about a lab's recordings, and its conversion to frame labels."""
