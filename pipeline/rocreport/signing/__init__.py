"""PAdES signatures on a report's PDF, through pyHanko. Nothing here uses the network."""
