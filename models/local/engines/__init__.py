"""The engines that turn token ids into more token ids."""
