"""From a graph to the steps and stages that run."""
