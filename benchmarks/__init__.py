"""Speed and quality beside the peers, which the `bench` extra installs."""
