package conform
const transactionalBit = 1<<4
