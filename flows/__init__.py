"""The refund application and the example flows. A worker imports every module in here."""
