import KeystorePOSIX

/// A method call from anyone on the bus.
package struct BusCall {
    let message: BusMessage
    /// When it was taken off the bus, on `Clocks.monotonic`.
    package let arrival: Duration = Clocks.monotonic

    /// The caller's unique name, by the bus's word.
    package var sender: String { message.sender }
    package var path: String { message.path }
    /// Empty if the caller named none.
    package var interface: String { message.interface }
    package var method: String { message.member }
    package var signature: String { message.signature }

    /// Reads them, once.
    package func arguments() throws(BusError) -> BusValue { try message.arguments() }
}

package enum BusEvent {
    case call(BusCall)
    case signal(BusSignal)
}

/// Offering a service.
extension Bus {
    /// Takes the names unless another process has one, and from then on keeps calls and news of who leaves the bus.
    package func serve(as names: [String]) throws(BusError) -> Bool {
        let departures = "type='signal',sender='\(Self.driver.owner)',member='NameOwnerChanged',arg2=''"
        try call("AddMatch", on: Self.driver, [.string(departures)])
        isServing = true
        let doNotQueue: UInt32 = 4
        let isPrimaryOwner: UInt32 = 1
        for name in names {
            let reply = try call("RequestName", on: Self.driver, [.string(name), .uint32(doNotQueue)])
            guard reply[0]?.uint32 == isPrimaryOwner else { return false }
        }
        return true
    }

    package func reply(to call: BusCall, _ results: [BusValue]) throws(BusError) {
        try socket.reply(to: call.message, results)
    }

    package func refuse(_ call: BusCall, as name: String, saying text: String) throws(BusError) {
        try socket.refuse(call.message, as: name, saying: text)
    }

    package func emit(_ signal: String, of interface: String, at path: String, _ arguments: [BusValue]) throws(BusError)
    {
        try socket.send(signal: signal, of: interface, at: path, arguments)
    }

    /// Waits until `input` can be read or `deadline` passes, and says which. Meanwhile it takes calls off the bus, so that
    /// their `arrival` is true.
    package func gather(until deadline: Duration, orInputOn input: Descriptor?) -> Bool {
        let others = input.map { [$0] } ?? []
        func hasInput(by end: Duration) -> Bool {
            (try? Poll.wait(for: others.map { ($0, .input) }, until: end))?.first ?? false
        }
        // Most waits are short, and are spared the rest.
        if hasInput(by: min(deadline, Clocks.monotonic + .milliseconds(10))) { return true }
        do {
            while !hasInput(by: .zero), Clocks.monotonic < deadline, events.count < Self.maxWaitingEvents / 4 {
                if try !receiveOne() { try socket.wait(until: deadline, or: others) }
            }
        } catch {
            // The next use of the bus reports it.
        }
        return hasInput(by: deadline)
    }
}

extension BusSignal {
    /// The name that the bus says here has left it.
    package var departure: String? {
        guard let name = arguments[0]?.string, changesOwner(of: name), arguments[2]?.string == "" else { return nil }
        return name
    }
}
