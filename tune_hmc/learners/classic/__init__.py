"""The learners that are not networks. They err unlike the networks, which is what an ensemble needs."""
