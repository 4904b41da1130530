"""What the fake GitHub and the fake GitLab share: records, real git, HTTP and people."""
