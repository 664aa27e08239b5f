import AgePlugin
import CommandKit
import KeystoreAPI
import KeystoreClient
import KeystoreCommands
import KeystorePOSIX

@main
enum AgePluginKeystored {
    private static let stateMachine: Option = Option(
        "age-plugin", value: "MODE", kind: .choice(["recipient-v1", "identity-v1"]), isRequired: true,
        summary: "What age wants")

    private static let program: Program = Program(
        version: Release.version, manualSection: 1,
        root: Command(
            "age-plugin-keystored", summary: "Let age decrypt with your keys under age/",
            discussion: [
                "age starts this program by itself. 'keystorectl create age/NAME --purpose agree' makes a key, and "
                    + "'keystorectl public age/NAME --format age-plugin' gives the recipient to encrypt to."
            ],
            options: [stateMachine],
            examples: [Example("Decrypt a file with whichever key it is for", "age -d -j keystored notes.age")]))

    static func main() {
        program.run(otherwise: "Let age start this program.") { invocation in
            try forbidDumps()
            var conversation = Conversation(input: .standardInput, output: .standardOutput)
            guard invocation[stateMachine] == "identity-v1" else { return try conversation.encrypt() }
            var decryption = Decryption(in: conversation, connect: { try Keystore.connect() }) { keystore, key, agree in
                try key.policy.mayPrompt ? OwnPrompts(keystore, invocation).answering(agree) : agree()
            }
            try decryption.run()
        }
    }
}
