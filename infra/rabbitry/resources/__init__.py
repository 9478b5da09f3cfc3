"""The Cluster component and its dynamic providers."""
