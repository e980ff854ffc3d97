// kafkajs, behind the commands that doc.go describes.
const fs = require('node:fs')
const readline = require('node:readline')
const { PassThrough } = require('node:stream')
const { AssignerProtocol, Kafka, CompressionTypes, logLevel } = require('kafkajs')

const [, address, command, topic, argument] = process.argv.slice(2)
const { CA_FILE, SASL_USER, SASL_PASSWORD } = process.env

const kafka = new Kafka({
  brokers: address.split(','),
  logCreator: () => ({ level, log }) => level <= logLevel.WARN && console.error(JSON.stringify(log)),
  ...(CA_FILE && {
    ssl: { ca: [fs.readFileSync(CA_FILE)] },
    sasl: { mechanism: 'scram-sha-512', username: SASL_USER, password: SASL_PASSWORD },
  }),
})

function message(line, codec) {
  const [key, value] = line.split(':')
  return { key, value: value || null, headers: { codec } }
}

async function create() {
  const admin = kafka.admin()
  await admin.connect()
  await admin.createTopics({ topics: [{ topic, numPartitions: Number(argument) }] })
  await admin.disconnect()
}

async function produce() {
  const producer = kafka.producer()
  await producer.connect()
  const messages = []
  for await (const line of readline.createInterface({ input: process.stdin })) {
    messages.push(message(line, argument))
  }
  await producer.send({ topic, messages, compression: { none: CompressionTypes.None, gzip: CompressionTypes.GZIP }[argument] })
  await producer.disconnect()
}

async function consume() {
  const consumer = kafka.consumer({ groupId: argument })
  process.once('SIGTERM', () => consumer.disconnect())
  await consumer.connect()
  await consumer.subscribe({ topic, fromBeginning: true })
  await consumer.run({ eachMessage: show })
}

async function show({ partition, message: { key, value, headers } }) {
  console.log(`${partition} ${key}:${value ?? 'NULL'} codec=${headers.codec}`)
}

// kafkajs reads only in a group, so each partition gets one whose assigner hands out nothing else.
async function read() {
  for (const partition of argument.split(',').map(Number)) {
    const { MemberAssignment, MemberMetadata } = AssignerProtocol
    const memberAssignment = MemberAssignment.encode({ version: 0, assignment: { [topic]: [partition] } })
    const assigner = () => ({
      name: 'one',
      protocol: ({ topics }) => ({ name: 'one', metadata: MemberMetadata.encode({ version: 0, topics }) }),
      assign: async ({ members }) => members.map(({ memberId }) => ({ memberId, memberAssignment })),
    })
    const groupId = `${process.pid}-${partition}`
    const consumer = kafka.consumer({ groupId, partitionAssigners: [assigner], maxWaitTimeInMs: 10 })
    await consumer.connect()
    await consumer.subscribe({ topic, fromBeginning: true })
    await new Promise((resolve, reject) => {
      consumer.on(consumer.events.CRASH, ({ payload }) => payload.restart || reject(payload.error))
      const eachMessage = (event) => show(event).then(() => String(event.message.key) === 'end' && resolve())
      consumer.run({ eachMessage, autoCommit: false })
    })
    await consumer.disconnect()
  }
}

async function transact() {
  const consumer = kafka.consumer({ groupId: argument })
  const consumed = new PassThrough({ objectMode: true })
  const records = consumed[Symbol.asyncIterator]()
  await consumer.connect()
  await consumer.subscribe({ topic: argument, fromBeginning: true })
  await consumer.run({ autoCommit: false, eachMessage: async (record) => consumed.write(record) })

  const producer = kafka.producer({ transactionalId: argument, idempotent: true })
  await producer.connect()
  let transaction
  const steps = {
    begin: async () => (transaction = await producer.transaction()),
    commit: () => transaction.commit(),
    abort: () => transaction.abort(),
    offset: async () => {
      const { partition, message } = (await records.next()).value
      const partitions = [{ partition, offset: String(Number(message.offset) + 1) }]
      await transaction.sendOffsets({ consumerGroupId: argument, topics: [{ topic: argument, partitions }] })
    },
  }
  for await (const line of readline.createInterface({ input: process.stdin })) {
    await (steps[line]?.() ?? transaction.send({ topic, messages: [message(line, 'none')] }))
    console.log(line)
  }
  await Promise.all([producer.disconnect(), consumer.disconnect()])
}

;({ create, produce, consume, read, transact })[command]()
