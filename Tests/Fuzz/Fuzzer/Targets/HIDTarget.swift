import KeystoreAPI

@testable import Passkeys

/// The reports of two clients to the passkey authenticator. Each follows a byte that says who sends it and what else
/// happens first.
struct HIDTarget: FuzzTarget {
    func seeds() -> [[UInt8]] {
        func steps(_ command: HIDMessage.Command, _ size: Int, on channel: UInt32 = 1, after event: UInt8 = 0)
            -> [UInt8]
        {
            HIDMessage(channel: channel, command: command, payload: Array(repeating: 4, count: size)).reports
                .flatMap { [event] + $0 }
        }
        let start = steps(.initialize, 8, on: .max)
        return [
            start + steps(.ping, 200), start + steps(.cbor, 100) + steps(.cancel, 0) + steps(.cbor, 1, after: 2),
            start + steps(.cbor, 1) + steps(.cbor, 1, after: 4) + steps(.initialize, 8, after: 0xF0),
        ]
    }

    func run(_ input: [UInt8]) {
        var link = HIDLink()
        var now = Duration.zero
        var isWorking = false
        func check(_ effects: [HIDLink.Effect]) {
            for effect in effects {
                switch effect {
                case .send(let message, _):
                    expect(message.payload.count <= HIDMessage.maxSize, "a reply fits its reports")
                    expect(message.reports.allSatisfy { $0.count == UHIDRelay.reportSize }, "a report has its size")
                case .start(let request):
                    expect(!isWorking && !request.isEmpty, "one request runs at a time")
                    isWorking = true
                case .stop: expect(isWorking, "only work that runs is stopped")
                }
            }
        }
        for start in stride(from: 0, to: input.count, by: 65) {
            let event = Int(input[start])
            if event & 2 != 0, isWorking {
                isWorking = false
                check(link.finish(with: [0]))
            }
            if event & 4 != 0 { check(link.lose(event & 1)) }
            now += .milliseconds(event / 16 * 100)
            check(link.tick(at: now))
            check(link.receive(Array(input.dropFirst(start + 1).prefix(64)), from: event & 1, at: now))
            expect(link.deadline.map { $0 > now } ?? true, "the loop never spins")
        }
        check(link.lose(0) + link.lose(1))
        expect(link.deadline == nil, "nothing outlasts its client")
    }
}
