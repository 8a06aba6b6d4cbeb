"""The ways through a recording: which fits each unit gets, and the records that they leave."""
