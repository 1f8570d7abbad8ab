// An OpenCode plugin that Landfall puts in each turn's private home.
export const Landfall = async () => ({
  // OpenCode waits out a provider's refusal in silence, and names no model in its stream.
  event: async ({ event: { type, properties } }) => {
    const report = (data) => process.stdout.write(JSON.stringify(data) + "\n")
    if (type === "session.status" && properties.status.type === "retry") report({ type: "landfall_retry", retry: properties.status })
    const info = properties?.info
    if (type === "message.updated" && info.role === "assistant" && info.time.completed) report({ type: "landfall_reply", reply: info })
  },
  // The private folders are for OpenCode itself, not for the commands that it runs.
  "shell.env": async (_, output) => {
    for (const [name, value] of Object.entries(process.env)) {
      if (name.startsWith("LANDFALL_SHELL_")) output.env[name.slice("LANDFALL_SHELL_".length)] = value
    }
  },
})
