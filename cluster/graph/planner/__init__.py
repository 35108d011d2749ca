"""Turns a graph into the steps that run, and groups those into the stages of a plan."""
