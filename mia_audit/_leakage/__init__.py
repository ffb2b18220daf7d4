"""The job that sets measured leakage beside its asymptotic prediction."""
