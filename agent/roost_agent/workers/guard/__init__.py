"""The processes that stand between the agent and its workers, and carry on without the agent.

    agent - keeper - guard - worker
                   - guard - worker

They run as the top-level package `guard`, with the standard library alone, so that they stay small and fork quickly.
"""
