"""Find out, by trial conversions, where a model converts and what would help, and say so."""
