"""Who is calling: tokens, people, sessions and sign-in, and what each of them may see."""
