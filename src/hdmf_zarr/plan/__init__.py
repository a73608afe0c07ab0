"""From a tree of nodes to a plan, from a plan to tasks, and from tasks to a commit."""
