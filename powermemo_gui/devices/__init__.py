"""The protocols that meters, targets, attenuators and supplies implement, and the settings of a driver."""
