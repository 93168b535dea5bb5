"""From requests to answers: eligibility, ranking, rules and explanations."""
