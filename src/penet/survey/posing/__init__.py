"""Photos as their own cameras: their tags as a first guess, and matching where they overlap."""
