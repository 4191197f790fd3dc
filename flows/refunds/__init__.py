"""The parts that the refund flows share: policy, shop, payments, review and their nodes."""
