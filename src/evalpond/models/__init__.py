"""Model configuration, providers, prompts, pricing and API formats."""
