import KeystoreAPI
import KeystoreJSON
import KeystorePOSIX
import KeystoreText
import KeystoreVarlink
import SecretMemory

@testable import KeystoreCore
@testable import KeystoreService

/// JSON, base64, framing, the parameters of every method, and every object that is read from JSON.
struct VarlinkTarget: FuzzTarget {
    private let file: ScratchFile
    private let router: Router

    init() throws {
        file = try ScratchFile("messages")
        let stores = try StoreManager(onMachineOfNobodyIn: "store")
        stores.close()
        router = Router(stores: stores)
    }

    func run(_ input: [UInt8]) throws {
        if input.contains(0) { return try frame(input) }
        if let bytes = Base64.decode(input) { expect(Base64.string(bytes).ascii == input, "base64 has one spelling") }
        guard let json = try? JSON(parsing: input.secret, maxValues: Limits.valuesInCall) else { return }
        expect(input.secret.isUTF8, "JSON is UTF-8")
        let line = try JSON(parsing: json.line.ascii.secret, maxValues: Limits.valuesInCall)
        expect(line.serialized() == json.serialized(), "JSON reads what it wrote")
        guard case .object = json else { return }
        if let call = try? VarlinkCall(json: json, .refuseUnknown) { return try readParameters(of: call) }
        if let reply = try? VarlinkReply(json: json, .ignoreUnknown), let name = reply.error,
            let error = try? KeystoreError(name: name, parameters: reply.parameters)
        {
            expect(!error.description.isEmpty, "an error has words")
            expect(try KeystoreError(name: name, parameters: error.wire.parameters) == error, "errors keep their form")
        }
        let types: [any JSONCodable.Type] = [
            VarlinkReply.self, Status.self, Key.self, KeyPage.self, UserState.self, Event.self, Prompt.self,
            Endorsement.self, Policy.self, RecordFacts.self, Restrictions.self, UserRecord.self, GuardRecord.self,
            LeaseRecord.self, EvidenceKey.self, Secret.self, SecretPage.self, RecoveryState.self, KitSource.self,
            KitPage.self, RestoreReport.self,
        ]
        for type in types { try roundTrip(type, json, .ignoreUnknown) }
        try readAsApps(json)
    }

    /// The work that a method returns is not done, so every input meets the same state.
    private func readParameters(of call: VarlinkCall) throws {
        do {
            _ = try router.read(call)
        } catch {
            _ = try JSON(parsing: VarlinkReply(error).json.serialized(), maxValues: 16)
        }
    }

    /// The first byte sets the limit on a message.
    private func frame(_ input: [UInt8]) throws {
        let limit = 1 + 8 * Int(input[0])
        let stream = try MessageStream(file.holding(input), maxSize: limit, timeout: .seconds(600))
        func next() throws(MessageStream.Failure) -> [UInt8]? {
            do {
                return try stream.receive()?.disclosed
            } catch {
                guard error == .tooLarge else { throw error }
                try stream.skipMessage()
                return [0]
            }
        }
        let parts = input.split(separator: 0, omittingEmptySubsequences: false).map(Array.init)
        for message in parts.dropLast() {
            expect(try next() == (message.count > limit ? [0] : message), "a message arrives whole, or is skipped")
        }
        expect(Result(catching: next) == (input.last == 0 ? .success(nil) : .failure(.cutShort)), "the end is noticed")
    }
}
