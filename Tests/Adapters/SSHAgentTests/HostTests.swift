import KeystoreCryptography
import KeystoreText
import SSHWire
import SecretMemory
import Testing

@testable import SSHAgent

@Suite struct HostTests {
    private static let blob: [UInt8] = key(1)

    private static func key(_ byte: UInt8) -> [UInt8] {
        PublicHalf(.edwards(point: Array(repeating: byte, count: 32))).sshBlob
    }

    /// In `file`, KEY stands for the host's key and OTHER for another, and `#` before a name hashes it.
    private func host(_ file: String, typed: String = "", configuration: String = "") throws -> NamedHost {
        let salt = SecretBytes(copying: [UInt8](repeating: 3, count: 20))
        let words = try file.split(separator: " ", omittingEmptySubsequences: false).map { word -> String in
            if word == "KEY" || word == "OTHER" {
                return "ssh-ed25519 " + Base64.string(Self.key(word == "KEY" ? 1 : 2))
            }
            guard word.count > 1, word.first == "#" else { return String(word) }
            let hash = try HMAC.authenticate(Array(word.dropFirst().utf8), key: salt, hash: .sha1)
            return "|1|\(Base64.string(salt))|\(Base64.string(hash))"
        }
        var known = try KnownHost(Self.blob, at: 0)
        known.read(Array(words.joined(separator: " ").utf8))
        var hints = HostHints(commandLine: "ssh \(typed)".utf8.map { $0 == 0x20 ? 0 : $0 })
        _ = hints.read(configuration: Array(configuration.utf8))
        return NamedHost(known: known, hints: hints)
    }

    private static let namings: [(String, String, String?)] = [
        ("a,b KEY", "", "a"), ("a,b KEY", "b", "b"), ("a KEY \n b OTHER", "b", "a"),
        ("\u{FEFF} \tA.org\t KEY \r\n", "", "a.org"),
        ("# a KEY", "a", nil), ("@other a KEY", "a", nil), ("@cert-authority a KEY", "a", nil), ("* KEY", "a", nil),
        ("a,b,!a KEY", "a", "b"), ("a KEY \n @revoked b KEY", "a", nil), ("a KEY \n @revoked a OTHER", "a", "a"),
        ("<b> KEY", "", nil), ("#a.org KEY", "", nil), ("#a.org KEY", "b.org", nil), ("#a.org OTHER", "a.org", nil),
        ("#a.org KEY", "-o SendEnv=X git@A.org git-upload-pack", "a.org"),
        ("#a.org KEY", "-oHostName=a.org b", "a.org"),
        ("#[a]:2222 KEY", "-p 2222 a", "[a]:2222"), ("#[a]:2222 KEY", "a -vp2222", "[a]:2222"),
        ("#[a]:2222 KEY", "ssh://me@a:2222", "[a]:2222"), ("#[a]:2222 KEY", "-oPort=2222 a", "[a]:2222"),
        ("#[a]:2222 KEY", "a", nil), ("#::1 KEY", "me@::1", "::1"), ("#[::1]:23 KEY", "ssh://[::1]:23", "[::1]:23"),
    ]

    @Test(arguments: namings)
    func aNameIsShownOnlyIfTheKeyIsItsOwn(file: String, typed: String, expected: String?) throws {
        #expect(try host(file, typed: typed).name?.description == expected)
    }

    @Test func anAliasIsFollowedToItsHost() throws {
        let configuration =
            "Host work\r\n  HOSTNAME = \"a.org\"\r\n  Port 2222\nHost *\n HostName %h.b.org\n HostKeyAlias c"
        for name in ["[a.org]:2222", "work.b.org", "c"] {
            #expect(try host("#\(name) KEY", typed: "work", configuration: configuration).name?.description == name)
        }
    }

    private static let limits: [(String, String, Bool)] = [
        ("a KEY", "b, A", true), ("a KEY", "b", false), ("a OTHER", "a", false), ("", "*", false),
        ("#a KEY", "a", true),
        ("#a KEY", "[a]:22", true), ("[a]:23 KEY", "a", false), ("#[a]:23 KEY", "[a]:23", true),
        ("a KEY", "[a]:23", false),
        ("*.org KEY", "a.org", true), ("*.org,!a.org KEY", "a.org", false), ("a.org KEY", "*.org", true),
        ("#typed.org KEY", "*.org", true), ("#a.org KEY", "*.org", false), ("a.org.evil KEY", "*.org", false),
        ("a? KEY", "a*", false), ("a KEY \n @revoked * KEY", "a", false), ("@cert-authority a KEY", "a", false),
    ]

    @Test(arguments: limits)
    func aHostIsAmongThoseThatKnownHostsGivesItsKey(file: String, list: String, expected: Bool) throws {
        #expect(try host(file, typed: "typed.org").isAmong(HostList(list)) == expected)
    }

    @Test(arguments: ["", " , ", "*,!a", "a:22", "me@a", "ssh://a", "a;b", String(repeating: "a", count: 256)])
    func aListThatIsNotUnderstoodIsRefused(text: String) { #expect(throws: Refusal.self) { try HostList(text) } }

    @Test func patternsMatchAsTheirDefinitionSays() {
        func defined(_ name: ArraySlice<UInt8>, _ pattern: ArraySlice<UInt8>) -> Bool {
            guard let first = pattern.first else { return name.isEmpty }
            if first == UInt8(ascii: "*") {
                return (0...name.count).contains { defined(name.dropFirst($0), pattern.dropFirst()) }
            }
            return !name.isEmpty && (first == UInt8(ascii: "?") || first == name.first)
                && defined(name.dropFirst(), pattern.dropFirst())
        }
        func words(_ letters: String, upTo length: Int) -> [[UInt8]] {
            length == 0
                ? [[]] : [[]] + words(letters, upTo: length - 1).flatMap { word in letters.utf8.map { word + [$0] } }
        }
        for pattern in words("ab*?", upTo: 4) {
            for name in words("ab", upTo: 4) {
                #expect(SSHText.matches(name, pattern: pattern) == defined(name[...], pattern[...]))
            }
        }
    }
}
