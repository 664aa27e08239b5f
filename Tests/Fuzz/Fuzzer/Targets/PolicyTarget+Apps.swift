import CommandKit
import KeystoreAttestation
import KeystorePOSIX
import KeystoreWebClient

@testable import DeviceBinding
@testable import OfflineVault
@testable import RelyingParty

extension PolicyTarget {
    static let path = "./fuzzed.yml"

    func readServerSettings(_ input: [UInt8]) throws {
        _ = try file.holding(input)
        do {
            guard try !namesAFileElsewhere() else { return }
            let configuration = try Configuration(file: Self.path, isDevelopment: false)
            expect(!configuration.trust.isRelaxed, "only --dev relaxes attestation")
            expect((1...10).contains(configuration.pinAttempts), "a PIN has 1 to 10 attempts")
            _ = try (configuration.warnings, DatabaseAddress(configuration.dsn ?? "db", configuration))
        } catch is SetupError {
        } catch is SystemError {
        }
    }

    func readAddresses(_ input: [UInt8]) throws {
        let text = input.string
        if let address = IPAddress(text) {
            expect(IPAddress("\(address)") == address, "an address reads what it wrote")
        }
        if let range = AddressRange(text), let start = IPAddress(String(text.prefix { $0 != "/" })) {
            expect(range.contains(start), "a range holds its start")
        }
        if let origin = KeystoreWebClient.Origin(text) {
            expect(KeystoreWebClient.Origin("\(origin)") == origin, "an origin reads what it wrote")
        }
        if let name = CredentialName(text) {
            expect(CredentialName("\(name)")?.description == "\(name)", "a credential's name reads what it wrote")
        }
        if input.contains(UInt8(ascii: "=")), let request = try? CredentialRequest(reading: file.holding(input)) {
            let stored = CredentialName(
                "\(CredentialName(origin: request.origin, user: request.credential.user?.disclosed ?? [], path: request.path))"
            )
            expect(stored?.origin == request.origin, "no user or path moves a credential to another host")
        }
        _ = (UUID(text), AndroidApp(text), try? DeviceBinding.Server(url: text))
        let headers = ["authorization", "x-forwarded-for"].map { (name: $0, value: input.secret) }
        let request = Request(method: "GET", path: [], query: [], headers: headers, body: nil, peer: IPAddress("::1"))
        _ = (request.sessionToken, request.client(behind: [AddressRange("::/8")].compactMap(\.self)))
        expect(request.client(behind: []) == request.peer, "only a trusted proxy can name the client")
    }

    /// Loading opens the files that the settings name, which must stay inside the fuzzer's own folder.
    private func namesAFileElsewhere() throws -> Bool {
        let block = try YAMLNode(file: Self.path)?.node(at: "selfservice", "methods", "deviceauthn", "config")
        let lists = try ["tpm_roots", "tpm_crls"].flatMap { try block?.node(at: $0)?.items() ?? [] }
        let secrets = try block?.node(at: "hooks")?.items().compactMap { try $0.node(at: "secret_file") } ?? []
        let templates = try YAMLNode(file: Self.path)?.node(at: "session", "whoami", "tokenizer", "templates")
        let keys = try templates?.entries().compactMap { try $0.value?.node(at: "jwks_url")?.text().dropFirst(7) } ?? []
        if keys.contains(where: { $0.utf8.contains(UInt8(ascii: "/")) }) { return true }
        return try (lists + secrets).contains { try $0.text().utf8.contains(UInt8(ascii: "/")) }
    }
}
