"""From the user's words to functionals, and from those to answers."""
