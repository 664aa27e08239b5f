import KeystoreCore
import Testing

@testable import TPMBackend

struct ProfileTests {
    func profile(_ maker: String = "IBM", _ major: UInt32 = 1, _ minor: UInt32 = 0, lacking: [Command] = []) -> Profile
    {
        Profile(
            firmware: Firmware(manufacturer: maker, version: [major, minor, 0, 0]), revision: 138,
            commands: Set(Command.allCases).subtracting(lacking), types: Set(KeyType.allCases).subtracting([.ed25519]))
    }

    func refused(by profile: Profile) -> [KeyType] {
        KeyType.allCases.filter { $0 != .ed25519 && profile.obstacle(to: KeyTemplate($0, for: .sign)) != nil }
    }

    @Test func leakingFirmwareGetsNoKeysOfThatAlgorithm() {
        for (major, minor) in [(5, 0), (5, 61), (7, 40), (7, 61)] as [(UInt32, UInt32)] {
            #expect(refused(by: profile("IFX", major, minor)) == [.rsa2048, .rsa3072, .rsa4096])
        }
        let leaking: [(String, UInt32, UInt32)] = [
            ("STM", 71, 12), ("STM", 73, 4), ("STM", 74, 16), ("INTC", 2, 0), ("INTC", 11, 8), ("INTC", 403, 1),
        ]
        for (maker, major, minor) in leaking { #expect(refused(by: profile(maker, major, minor)) == [.p256, .p384]) }
        let sound: [(String, UInt32, UInt32)] = [
            ("IFX", 5, 62), ("IFX", 7, 62), ("IFX", 15, 21), ("STM", 71, 16), ("STM", 73, 20), ("STM", 1, 258),
            ("INTC", 500, 14), ("NTC", 7, 2), ("AMD", 3, 4),
        ]
        for (maker, major, minor) in sound { #expect(refused(by: profile(maker, major, minor)) == []) }
    }

    @Test func aKeyNeedsOnlyTheCommandsOfItsOwnUse() {
        let templates = [
            KeyTemplate(.p256, for: .sign), KeyTemplate(.p256, for: .seal), KeyTemplate(.p256, for: .agree),
            KeyTemplate(.p256, for: .sign, pcrs: [7]), KeyTemplate(.p256, for: .sign, isImported: true),
        ]
        func refusals(without command: Command) -> [Bool] {
            templates.map { profile(lacking: [command]).obstacle(to: $0)?.hasSuffix(command.description) ?? false }
        }
        #expect(refusals(without: .ecdhZGen) == [false, true, true, false, false])
        #expect(refusals(without: .policyPCR) == [false, false, false, true, false])
        #expect(refusals(without: .import) == [false, false, false, false, true])
    }

    @Test func aGuardMayOpenWhereNoneCanBeMade() {
        let chips = [
            profile(), profile("STM", 73, 20), profile(lacking: [.policySigned]), profile("IFX", 7, 40),
            profile(lacking: [.policySecret]),
        ]
        #expect(chips.map { $0.obstacleToMakingGuards == nil } == [true, false, false, false, false])
        #expect(chips.map { $0.obstacleToOpeningGuards == nil } == [true, true, true, false, false])
    }
}
