//! The knowledge base of an imaginary company.

use trunkline::model::Resource;

pub(super) struct Article {
    id: &'static str,
    pub(super) title: &'static str,
    pub(super) body: &'static str,
}

impl Article {
    pub(super) fn uri(&self) -> String {
        format!("kb://articles/{}", self.id)
    }

    pub(super) fn resource(&self) -> Resource {
        Resource::new(&self.uri(), self.id, self.title).with_mime_type("text/markdown")
    }

    pub(super) fn markdown(&self) -> String {
        format!("# {}\n\n{}\n", self.title, self.body)
    }
}

pub(super) const ARTICLES: &[Article] = &[
    Article {
        id: "vpn-certificate",
        title: "Renewing a VPN certificate",
        body: "A VPN certificate expires after one year. Open the self-service portal, choose \
               Certificates, then Renew. Install the downloaded profile and reconnect.",
    },
    Article {
        id: "password",
        title: "Resetting a forgotten password",
        body: "Choose Forgot password on the sign-in page and confirm with your second factor. \
               Without a second factor, the service desk resets it after checking who you are.",
    },
    Article {
        id: "second-factor",
        title: "Moving two-factor authentication to a new phone",
        body: "Add the new phone under Security in the portal while the old one still works. If \
               the old phone is gone, sign in with one of your recovery codes.",
    },
    Article {
        id: "wifi",
        title: "Joining the office Wi-Fi",
        body: "Pick the network Staff and sign in with your login name. Visitors use Guest, with \
               a day code from reception.",
    },
    Article {
        id: "printer",
        title: "Adding a printer",
        body: "Add the queue FollowMe in the system settings. Jobs wait for a day, and print when \
               you hold your badge to any printer.",
    },
    Article {
        id: "phishing",
        title: "Reporting a suspicious email",
        body: "Use the Report button and don't open links or attachments. If you already entered \
               your password, change it and call the service desk.",
    },
    Article {
        id: "lost-device",
        title: "Reporting a lost or stolen laptop",
        body: "Call the service desk at once, at any hour. They lock the device, end its sessions \
               and arrange a replacement.",
    },
    Article {
        id: "software",
        title: "Installing software",
        body: "Approved programs install from the Software Center without administrator rights. \
               For anything else, file an issue that names the program and its licence.",
    },
    Article {
        id: "disk-space",
        title: "Freeing disk space",
        body: "Empty the trash and the downloads folder, and make large synced folders \
               online-only. System updates need 20 GB free.",
    },
    Article {
        id: "restore",
        title: "Restoring a deleted file",
        body: "Files on shared drives stay in the recycle bin for 30 days. After that the service \
               desk can restore them from a backup for up to a year.",
    },
    Article {
        id: "shared-mailbox",
        title: "Getting access to a shared mailbox",
        body: "Ask the mailbox's owner to add you under Groups in the portal. It appears in your \
               mail program within an hour.",
    },
    Article {
        id: "meeting-audio",
        title: "Fixing sound in video calls",
        body: "Check that the call uses the right microphone and speaker, and that the browser \
               may use them. Reconnect a wireless headset before you join.",
    },
];
